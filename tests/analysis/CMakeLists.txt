rocesniff_test(analysis rocesniff::analysis rocesniff::traffic)
set_target_properties(analysis_test PROPERTIES UNITY_BUILD ON)
