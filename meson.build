project(
  'space-node',
  'c',
  version: files('VERSION'),
  license: 'Apache-2.0',
  meson_version: '>= 1.4',
  default_options: ['c_std=gnu23', 'warning_level=2', 'werror=true', 'b_pie=true'],
)

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSPACE_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wformat=2',
  '-Wno-format-nonliteral',
  '-Wmissing-prototypes',
  '-Wvla',
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-fcf-protection',
  '-ftrivial-auto-var-init=zero',
  language: 'c',
)
if get_option('optimization') not in ['0', 'g'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link,address,undefined', '-fno-sanitize-recover=all', language: 'c')
  add_project_link_arguments('-fsanitize=fuzzer-no-link,address,undefined', language: 'c')
endif

program_directory = 'lib/space'

sources = include_directories('src', '.')

jansson = dependency('jansson')
libcrypto = dependency('libcrypto')
libssl = dependency('libssl')
libsystemd = dependency('libsystemd', version: '>= 257')

subdir('src/lib')
# These two are also libraries of space-admin.
subdir('upgrade')
subdir('firstboot')
subdir('src')
subdir('console')
subdir('units')
install_subdir('guest-rootfs/recipes', install_dir: program_directory)
subdir('tests/unit')
subdir('tests/sql')
subdir('tests/system')
subdir('tests/containment')
subdir('tests/fuzz')
subdir('tests/bench')
