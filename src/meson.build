sources = include_directories('.')

jansson = dependency('jansson')
libcrypto = dependency('libcrypto')
libsystemd = dependency('libsystemd', version: '>= 257')

subdir('lib')
subdir('agent')
subdir('api')
subdir('hostd')
subdir('setup')
subdir('spacectl')
subdir('worker')
