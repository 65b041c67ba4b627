foreach name : ['admin-calls', 'authorize', 'mcp-message', 'request', 'routes']
  unit_tests += {name: [files('test-@0@.c'.format(name)), [lib_api]]}
endforeach

# These need nothing of space-api but its HTTP server.
foreach name : ['http-server', 'http-workarounds']
  unit_tests += {name: [files('test-@0@.c'.format(name), 'http-fixture.c'), [lib_http]]}
endforeach
unit_tests += {'download': [files('test-download.c'), [lib_http]]}
