/* budget.c: keeps each owner's total, and refuses a charge that is more than its share. */
#include "lib/task/budget.h"

#include "lib/base/monitor.h"
#include "lib/task/task.h"

static size_t counted(size_t size) {
        return size > CHARGE_FREE ? size : 0;
}

static int replace_amount(const Account *account, size_t before, size_t now) {
        IN_MONITOR;
        Budget *budget = account->budget;
        const char *owner = account->owner.text;

        if (!budget->held)
                budget->held = json_object();

        json_t *total = field(budget->held, owner);
        size_t held = (size_t) json_integer_value(total) - before + now, used = budget->used - before + now;
        if (now > before && used + held > budget->size)
                return -ENOBUFS;

        if (held == 0)
                (void) json_object_del(budget->held, owner);
        else if (total)
                (void) json_integer_set(total, (json_int_t) held);
        else if (json_object_set_new(budget->held, owner, json_integer((json_int_t) held)) < 0)
                return -ENOBUFS;

        budget->used = used;
        return 0;
}

int charge_resize(Charge *charge, size_t size) {
        if (!charge->account.budget && charge->size == 0 && size > 0 && task_account())
                charge->account = *task_account();

        if (charge->account.budget && counted(size) != counted(charge->size)) {
                int r = replace_amount(&charge->account, counted(charge->size), counted(size));
                if (r < 0)
                        return r;
        }
        charge->size = size;
        return 0;
}

void charge_release(Charge *charge) {
        (void) charge_resize(charge, 0);
}
