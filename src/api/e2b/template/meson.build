api_sources += files(
  'builds.c',
  'recipe.c',
  'templates.c',
)
