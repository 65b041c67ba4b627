/* interface.c: finds an interface's definition, and compares a server's table of methods with it. */
#include "lib/base/text.h"
#include "lib/ipc/idl.h"
#include "lib/ipc/ipc.h"

const sd_varlink_interface *interface_of(const char *method) {
        static const sd_varlink_interface *const defined[] = { &vl_interface_Admin, &vl_interface_Host };

        for (size_t i = 0; i < ELEMENTSOF(defined); i++)
                if (startswith(method, FORMAT("%s.", defined[i]->name)))
                        return defined[i];
        return NULL;
}

static bool names_method(const sd_varlink_interface *interface, const sd_varlink_symbol *symbol,
                         const char *method) {
        return symbol->symbol_type == SD_VARLINK_METHOD &&
               streq(method, FORMAT("%s.%s", interface->name, symbol->name));
}

static bool is_defined(const sd_varlink_interface *interface, const char *method) {
        for (const sd_varlink_symbol *const *symbol = interface->symbols; *symbol; symbol++)
                if (names_method(interface, *symbol, method))
                        return true;
        return false;
}

static bool has_handler(const sd_varlink_interface *interface, const sd_varlink_symbol *symbol,
                        const IpcMethod *methods) {
        for (const IpcMethod *method = methods; method->name; method++)
                if (names_method(interface, symbol, method->name))
                        return true;
        return false;
}

const char *ipc_find_mismatch(const IpcMethod *methods) {
        const sd_varlink_interface *interface = interface_of(methods[0].name);

        if (!interface)
                return NULL;
        for (const IpcMethod *method = methods; method->name; method++)
                if (!is_defined(interface, method->name))
                        return method->name;
        for (const sd_varlink_symbol *const *symbol = interface->symbols; *symbol; symbol++)
                if ((*symbol)->symbol_type == SD_VARLINK_METHOD && !has_handler(interface, *symbol, methods))
                        return (*symbol)->name;
        return NULL;
}
