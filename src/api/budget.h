/* budget.h: an amount of memory that several owners share.
 *
 * An owner may hold no more than is still free. So one alone can have half of the budget and each of two a
 * third, and there is always room left for an owner who holds nothing yet. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/text.h"

/* Set the size, and leave the rest zero. */
typedef struct Budget {
        size_t size, used;
        json_t *held; /* Bytes, by owner. */
} Budget;

/* What one request holds. Set the budget and the owner, and leave the size zero. */
typedef struct Charge {
        Budget *budget;
        Name owner;
        size_t size;
} Charge;

/* Fails with -ENOBUFS, and changes nothing, if the owner's share has no room for the new size. */
int charge_resize(Charge *charge, size_t size);
void charge_release(Charge *charge);
