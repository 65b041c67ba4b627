foreach name : ['activity', 'bounds', 'e2b-network', 'network-policy', 'pass', 'rate', 'refusals', 'request-rules', 'suggestion']
  unit_tests += {name: [files('test-@0@.c'.format(name)), [lib_api, lib_gateway]]}
endforeach

unit_tests += {'workspace': [files('test-workspace.c'), [lib_service]]}
