/* derive.h: keys and CAs that are the same, to the byte, wherever they are made from the same secret. */
#pragma once

#include "lib/pki/pair.h"

/* Each name gives another key. The CA's own name is that one, with a mark of the key after it. */
bool pair_derive_ca(const char *secret, const char *name, int levels_below, Pair *ret);

/* An X25519 key, with no certificate. */
bool pair_derive_exchange_key(const char *secret, const char *name, Pair *ret);
