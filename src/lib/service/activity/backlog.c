/* backlog.c: queues items, and counts those that it has no room for. */
#include "lib/service/activity/backlog.h"

#include "lib/base/metrics.h"
#include "lib/base/text.h"

/* A refused call can name any sandbox, so the losses that are told apart need a bound too. */
#define LOSSES_PER_ORGANIZATION_MAX 4096

void backlog_done(Backlog *backlog) {
        json_decref(backlog->items);
        json_decref(backlog->counts);
        json_decref(backlog->losses);
        *backlog = (Backlog) {};
}

bool backlog_is_empty(const Backlog *backlog) {
        return backlog->total == 0 && json_object_size(backlog->losses) == 0;
}

static const char *organization_of_item(const json_t *item) {
        return field_text_or(item, "organization_id", "");
}

static void count_loss(Backlog *backlog, const json_t *item) {
        const char *organization = organization_of_item(item), *class = field_text(item, "class");
        if (!class)
                return;

        if (!field(item, "lost"))
                metric_count("space_activity_dropped_total", "", 1);
        if (!backlog->losses)
                backlog->losses = json_object();
        if (!field(backlog->losses, organization))
                json_object_set_new(backlog->losses, organization, json_object());

        json_t *losses = field(backlog->losses, organization);
        const char *name = FORMAT("%s%s %s", field_text_or(item, "sandbox_id", ""),
                                  field_text_or(item, "operation_id", ""), class);
        if (!field(losses, name) && json_object_size(losses) < LOSSES_PER_ORGANIZATION_MAX)
                json_object_set_new(losses, name,
                                    json_pick(item, "organization_id", "sandbox_id", "operation_id", "class",
                                              "time", "key_id", "key_name"));

        json_t *loss = field(losses, name);
        json_object_set_new(loss, "lost",
                            json_integer(field_int(loss, "lost") + field_int_or(item, "lost", 1)));
}

static void change_count(Backlog *backlog, const json_t *item, int difference) {
        const char *organization = organization_of_item(item);
        int64_t count = field_int(backlog->counts, organization) + difference;

        backlog->total += (size_t) difference;
        if (count > 0)
                json_object_set_new(backlog->counts, organization, json_integer(count));
        else
                json_object_del(backlog->counts, organization);
}

bool backlog_force(Backlog *backlog, json_t *item) {
        if (!backlog->items)
                backlog->items = json_array();
        if (!backlog->counts)
                backlog->counts = json_object();
        if (json_array_append(backlog->items, item) < 0)
                return false;

        change_count(backlog, item, 1);
        return true;
}

bool backlog_has_room(const Backlog *backlog, const char *organization) {
        return (size_t) field_int(backlog->counts, organization) + backlog->total < BACKLOG_MAX;
}

bool backlog_add(Backlog *backlog, json_t *item) {
        bool is_granted = field_is(item, "overdraft", "granted");

        if ((is_granted || backlog_has_room(backlog, organization_of_item(item))) &&
            backlog_force(backlog, item))
                return true;

        count_loss(backlog, item);
        return false;
}

json_t *backlog_take(Backlog *backlog) {
        json_t *items = TAKE_PTR(backlog->items) ?: json_array(), *losses, *loss;
        const char *organization, *name;

        json_object_foreach(backlog->losses, organization, losses)
                json_object_foreach(losses, name, loss)
                        json_array_append(items, loss);
        json_object_clear(backlog->losses);
        return items;
}

void backlog_release(Backlog *backlog, json_t *item, bool was_stored) {
        if (!field(item, "lost"))
                change_count(backlog, item, -1);
        if (!was_stored)
                count_loss(backlog, item);
}
