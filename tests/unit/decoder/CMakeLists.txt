if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return() # the kernels exist only for x86-64
endif()
add_unit_test(decoder TORCH SOURCES kernels_test.cpp tuned_pass_test.cpp LIBRARIES trainhost_decoder)
add_test(NAME decoder_avx2 COMMAND decoder_test)
set_tests_properties(decoder_avx2 PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1;ATEN_CPU_CAPABILITY=avx2")
