rocesniff_test(host rocesniff::host)
