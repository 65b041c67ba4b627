cmocka = dependency('cmocka')

# Each folder adds its tests: a name, and for it the sources and the dependencies.
unit_tests = {}
subdir('api')
subdir('model')
subdir('programs')
subdir('service')

foreach name, parts : unit_tests
  test(
    name,
    executable('test-' + name, parts[0], dependencies: [parts[1], cmocka], build_by_default: false),
    protocol: 'tap',
    timeout: 180,
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
  )
endforeach
