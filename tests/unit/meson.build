cmocka = dependency('cmocka')

foreach name : ['agent', 'base', 'policy', 'request', 'task']
  test(
    name,
    executable('test-' + name, 'test-@0@.c'.format(name), agent_output, dependencies: [api_parsers, cmocka], build_by_default: false),
    protocol: 'tap',
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
  )
endforeach
