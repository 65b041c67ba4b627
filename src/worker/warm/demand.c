/* demand.c: the rules by which a demand rises and falls. */
#include "worker/warm/demand.h"

#include "lib/base/text.h"

/* In a period with no miss, a pool may have been larger than it had to be. */
#define SHRINKS_BY_ONE_IN 4

static void age(Demand *demand, usec_t time) {
        while (demand->size > 0 && time >= demand->period_ends_at) {
                if (!demand->has_missed)
                        demand->size -= demand->size / SHRINKS_BY_ONE_IN;
                demand->size = MIN(demand->size, demand->creates);
                demand->creates = 0;
                demand->has_missed = false;
                demand->period_ends_at += DEMAND_PERIOD;
        }
}

static Demand *find_or_replace(Demands *demands, const Uuid *snapshot) {
        Demand *oldest = demands->all;

        for (Demand *demand = demands->all; demand < demands->all + DEMANDS_MAX; demand++) {
                if (streq(demand->snapshot.text, snapshot->text))
                        return demand;
                if (demand->used_at < oldest->used_at)
                        oldest = demand;
        }
        *oldest = (Demand) { .snapshot = *snapshot };
        return oldest;
}

void demands_note_create(Demands *demands, const Uuid *snapshot, bool has_missed, usec_t time) {
        Demand *demand = find_or_replace(demands, snapshot);
        bool is_repeated = demand->used_at > 0 && time - demand->used_at < DEMAND_PERIOD;

        age(demand, time);
        if (demand->size == 0)
                *demand = (Demand) { .snapshot = *snapshot, .period_ends_at = time + DEMAND_PERIOD };

        demand->used_at = time;
        demand->creates++;
        if (has_missed && is_repeated) {
                demand->has_missed = true;
                demand->size = MIN(demand->size + 1, DEMAND_SIZE_MAX);
        }
}

usec_t demands_age(Demands *demands, usec_t time) {
        usec_t next = NEVER;

        for (Demand *demand = demands->all; demand < demands->all + DEMANDS_MAX; demand++) {
                age(demand, time);
                if (demand->size > 0)
                        next = MIN(next, demand->period_ends_at);
        }
        return next;
}

int64_t demands_size(const Demands *demands, const char *snapshot) {
        for (const Demand *demand = demands->all; demand < demands->all + DEMANDS_MAX; demand++)
                if (streq(demand->snapshot.text, snapshot))
                        return demand->size;
        return 0;
}

static int64_t held_mib(const Claim *claim) {
        return claim->granted * claim->memory_mib;
}

void claims_settle(Claim *claims, size_t count, int64_t room_mib) {
        for (;;) {
                Claim *poorest = NULL;

                for (Claim *claim = claims; claim < claims + count; claim++)
                        if (claim->granted < claim->wanted && claim->memory_mib <= room_mib &&
                            (!poorest || held_mib(claim) < held_mib(poorest)))
                                poorest = claim;
                if (!poorest)
                        return;

                poorest->granted++;
                room_mib -= poorest->memory_mib;
        }
}
