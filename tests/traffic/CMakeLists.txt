rocesniff_test(traffic rocesniff::traffic)
