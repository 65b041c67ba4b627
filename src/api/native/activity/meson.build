api_sources += files('timeline.c')
