/* account.c: signing in and out, and who one is. */
#include "lib/base/text.h"
#include "spacectl/account/bounds.h"
#include "spacectl/cli/input.h"
#include "spacectl/cli/output.h"
#include "spacectl/cli/report.h"
#include "spacectl/client/login.h"
#include "spacectl/commands.h"

static int obtain_token(Api *api, const char *email, json_t **ret) {
        auto_json json_t *body = json_pack("{ss*}", "email", email);

        int r = input_secret(body, email ? "password" : "key");
        if (r >= 0 && email)
                return api_change_once(api, "POST", "/auth/v1/sessions", body, ret);

        *ret = json_pack("{sO}", "token", field(body, "key"));
        return r;
}

static void print_identity(const Options *options, const Api *api, const json_t *identity) {
        if (options->value[OPTION_JSON]) {
                print_json(identity);
                return;
        }

        print_entry("Node", api->management.url);
        print_entry(field(identity, "user_id") ? "User" : "Key", field_text_or(identity, "name", "-"));
        print_entry("Of", FORMAT("%s (%s)", field_text_or(identity, "organization_name", "-"),
                                 field_text_or(identity, "organization_id", "-")));
        print_entry("Role", field_text_or(identity, "role", "-"));
        print_entry("Scopes", field(identity, "scopes") ? JOIN(field(identity, "scopes"), " ") : "all");
        print_entry("Expires", field_text_or(identity, "expires_at", "never"));
        print_bounds(identity);
}

int command_login(Api *api, const Options *options) {
        auto_json json_t *answer = NULL, *identity = NULL;

        if (options->argument_count > 1)
                return report(-EINVAL, "usage: spacectl login [--email ADDRESS] [URL]");

        /* From here on it is that node's CA, and not the last login's. */
        int r = options->argument_count > 0 ? checked(setenv("SPACE_API_URL", options->arguments[0], true))
                                            : 0;
        api_done(api);
        if (r >= 0)
                r = api_init(api, false);
        if (r >= 0)
                r = obtain_token(api, options->value[OPTION_EMAIL], &answer);
        if (r >= 0)
                r = api_use_token(api, field_text(answer, "token"));
        if (r >= 0)
                r = api_get(api, "/v1/whoami", &identity);
        if (r < 0)
                return r;

        auto_free char *ca_file = login_ca_file() ? realpath(login_ca_file(), NULL) : NULL;
        auto_json json_t *login =
                json_pack("{ss ss ss* sb}", "url", api->management.url, "token", api->token, "ca_file",
                          ca_file, "is_user", field(identity, "user_id") != NULL);
        r = login ? login_store(login) : report_oom();
        if (r >= 0)
                print_identity(options, api, identity);
        if (r >= 0 && getenv("SPACE_API_TOKEN") && getenv("SPACE_API_TOKEN")[0])
                notice("SPACE_API_TOKEN is set, and goes before this login; unset it");
        return r;
}

/* A key is only forgotten, since others may use it too. */
int command_logout(Api *api, const Options *) {
        const json_t *login = login_stored();

        if (!login)
                return report(-ENOKEY, "you are not signed in");

        api_done(api);
        if (field_bool(login, "is_user") &&
            (setenv("SPACE_API_URL", field_text(login, "url"), true) < 0 || api_init(api, false) < 0 ||
             api_use_token(api, field_text(login, "token")) < 0 ||
             api_change_once(api, "DELETE", "/auth/v1/session", NULL, NULL) < 0))
                notice("the token is forgotten here all the same; it ends by itself within 12 hours");
        return login_forget();
}

int command_whoami(Api *api, const Options *options) {
        auto_json json_t *identity = NULL;

        int r = api_get(api, "/v1/whoami", &identity);
        if (r >= 0)
                print_identity(options, api, identity);
        return r;
}

int command_passwd(Api *api, const Options *) {
        auto_json json_t *body = json_object();

        int r = input_line(body, "current_password", "current password");
        if (r >= 0)
                r = input_line(body, "new_password", "new password");
        return r < 0 ? r : api_change_once(api, "POST", "/auth/v1/password", body, NULL);
}
