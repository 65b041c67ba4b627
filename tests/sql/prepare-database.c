/* prepare-database.c: calls database_prepare() with the request on standard input, as a node's boot would. */
#include "admin/rack/rack.h"

int main(void) {
        auto_json json_t *request = json_loadf(stdin, 0, NULL);
        Fault fault = {};

        int r = database_prepare(request, &fault);
        if (r >= 0)
                return EXIT_SUCCESS;

        fault_ensure(&fault, r);
        fputs(fault.message, stderr);
        return EXIT_FAILURE;
}
