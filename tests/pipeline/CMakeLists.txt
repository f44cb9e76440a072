rocesniff_test(pipeline rocesniff::pipeline)
