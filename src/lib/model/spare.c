/* spare.c: the stored names of a spare's stages. */
#include "lib/model/spare.h"

#include "lib/model/row.h"

static const char *const stages[] = {
        [SPARE_STARTING] = "starting", [SPARE_PRESTARTED] = "prestarted", [SPARE_RESTORED] = "restored",
        [SPARE_ACTIVE] = "active",     [SPARE_RETIRED] = "retired",
};
static const NameTable stage_names = NAME_TABLE(stages, .may_grow = true);

SpareStage spare_stage_parse(const char *name) {
        return name_table_find(&stage_names, name);
}

const char *spare_stage_name(SpareStage stage) {
        return stages[stage];
}
