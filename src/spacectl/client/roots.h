/* roots.h: the CAs that the host trusts. */
#pragma once

#include <curl/curl.h>

/* Has the handle trust them, for the node and for a proxy. False if memory is short. */
bool roots_trust(CURL *easy);
