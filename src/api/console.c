/* console.c: serves the web console's static files. */
#include "api/console.h"

#include "lib/base/text.h"

#define PREFIX "/console/"
#define DIRECTORY "/usr/share/space/console/"

/* No text can become markup or a script, and nothing is loaded from or sent to anywhere else. Guests' pages
 * at this origin are sandboxed, and so cannot reach the console's storage. */
#define POLICY                                                                                                           \
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " \
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

static const char *const types[][2] = {
        { ".html", "text/html; charset=utf-8" },
        { ".js", "text/javascript; charset=utf-8" },
        { ".css", "text/css; charset=utf-8" },
        { ".svg", "image/svg+xml" },
};

static const char *type_of(const char *name) {
        if (!text_is_made_of(name, LETTERS DIGITS "./_-", 1, 128) || strstr(name, ".."))
                return NULL;

        for (size_t i = 0; i < ELEMENTSOF(types); i++)
                if (streq(strrchr(name, '.'), types[i][0]))
                        return types[i][1];
        return NULL;
}

bool console_serve(HttpRequest *http) {
        const char *path = http_path(http), *name = startswith(path, PREFIX);

        if (!streq(http_method(http), "GET"))
                return false;
        if (STR_IN_SET(path, "/", "/console")) {
                http_add_header(http, "Location", PREFIX);
                http_respond_text(http, 302, "text/plain", &(Buffer) {});
                return true;
        }

        name = streq(name, "") ? "index.html" : name;
        if (!type_of(name))
                return false;

        http_add_header(http, "Content-Security-Policy", POLICY);
        http_add_header(http, "Cross-Origin-Opener-Policy", "same-origin");
        http_add_header(http, "Cross-Origin-Resource-Policy", "same-origin");
        http_add_header(http, "Referrer-Policy", "no-referrer");
        http_add_header(http, "X-Content-Type-Options", "nosniff");
        http_add_header(http, "Cache-Control", "no-cache");
        return http_respond_file(http, type_of(name), FORMAT(DIRECTORY "%s", name)) >= 0;
}
