foreach name : ['idle-policy', 'lifecycle', 'rows']
  unit_tests += {name: [files('test-@0@.c'.format(name)), [lib_model]]}
endforeach
