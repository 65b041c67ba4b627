/* budget.h: an amount of memory that several owners share, and the charges that tasks make against it.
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

typedef struct Account {
        Budget *budget;
        Name owner;
} Account;

/* The size of one thing that is held in memory, such as a body. Zero-initialised, it is charged to the
 * account of the task that first gives it a size (see task.h), or to nobody if that task has none. */
typedef struct Charge {
        Account account;
        size_t size;
} Charge;

/* So little is part of what any connection costs. It is not counted, and therefore never refused. */
#define CHARGE_FREE (32 * KIB)

/* Fails with -ENOBUFS, and changes nothing, if the owner's share has no room for the new size. */
int charge_resize(Charge *charge, size_t size);
void charge_release(Charge *charge);
#define auto_charge auto_cleanup(charge_release)
