rocesniff_test(pipeline rocesniff::pipeline rocesniff::traffic)
