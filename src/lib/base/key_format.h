/* key_format.h: what an API key looks like. The settings check a first key before there is a database. */
#pragma once

/* The form that every release of the E2B SDKs accepts, so that one key serves both APIs. */
#define KEY_PREFIX "e2b_"
#define KEY_HEX_DIGITS 40
