settings_sources = files(
  'file.c',
  'settings.c',
  'values.c',
)

needs = [lib_base, dependency('inih'), cc.find_library('m')]
settings_archive = static_library('settings', settings_sources, dependencies: needs)
lib_settings = declare_dependency(link_with: settings_archive, dependencies: needs)
