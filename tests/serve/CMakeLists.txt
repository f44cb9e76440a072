rocesniff_test(serve rocesniff::serve)
