rocesniff_test(base rocesniff::base)
