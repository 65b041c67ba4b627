cmocka = dependency('cmocka')

foreach name : ['agent', 'base', 'bundle', 'e2b-network', 'gateway', 'ignore', 'parcel', 'policy', 'rate', 'recipe', 'request', 'settings', 'task']
  test(
    name,
    executable('test-' + name, 'test-@0@.c'.format(name), agent_output, spacectl_parsers, dependencies: [api_parsers, lib_gateway, lib_service, lib_upgrade, cmocka], build_by_default: false),
    protocol: 'tap',
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
  )
endforeach
