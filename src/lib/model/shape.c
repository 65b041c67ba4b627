/* shape.c: reads and writes shapes as JSON. */
#include "lib/model/shape.h"

Shape shape_of(const json_t *object) {
        return (Shape) { field_int(object, "vcpu"), field_int(object, "memory_mib"),
                         field_int(object, "disk_mib") };
}

Shape shape_wanted(const json_t *resources, const json_t *manifest) {
        return (Shape) {
                .vcpu = field_int_or(resources, "vcpu", field_int_or(manifest, "vcpu", DEFAULT_VCPU)),
                .memory_mib = field_int_or(resources, "memory_mib",
                                           field_int_or(manifest, "memory_mib", DEFAULT_MEMORY_MIB)),
                .disk_mib = MAX(field_int_or(resources, "disk_mib", DEFAULT_DISK_MIB),
                                field_int(manifest, "disk_mib")),
        };
}

json_t *shape_to_json(Shape shape) {
        return json_pack("{sI sI sI}", "vcpu", (json_int_t) shape.vcpu, "memory_mib",
                         (json_int_t) shape.memory_mib, "disk_mib", (json_int_t) shape.disk_mib);
}
