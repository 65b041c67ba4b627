/* budget.c: see budget.h. */
#include "api/budget.h"

int charge_resize(Charge *charge, size_t size) {
        Budget *budget = charge->budget;

        if (size == charge->size)
                return 0;
        if (!budget->held)
                budget->held = json_object();

        json_t *account = field(budget->held, charge->owner.text);
        size_t held = (size_t) json_integer_value(account) - charge->size + size,
               used = budget->used - charge->size + size;
        if (size > charge->size && used + held > budget->size)
                return -ENOBUFS;

        if (held == 0)
                (void) json_object_del(budget->held, charge->owner.text);
        else if (account)
                (void) json_integer_set(account, (json_int_t) held);
        else if (json_object_set_new(budget->held, charge->owner.text, json_integer((json_int_t) held)) < 0)
                return -ENOBUFS;

        budget->used = used;
        charge->size = size;
        return 0;
}

void charge_release(Charge *charge) {
        (void) charge_resize(charge, 0);
}
