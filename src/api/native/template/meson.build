api_sources += files(
  'blobs.c',
  'builds.c',
  'recipe.c',
  'templates.c',
)
