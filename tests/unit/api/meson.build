foreach name : ['request']
  unit_tests += {name: [files('test-@0@.c'.format(name)), [lib_api]]}
endforeach
