# shellcheck shell=bash
# The bash kernel's rc file. The shell is interactive, because only then does it survive interrupts and syntax errors.

# Out of the way of the descriptors that scripts choose.
exec 211>&0

set +o history +o histexpand
unset HISTFILE MAILCHECK
# Before every prompt, since files such as a virtual environment's `activate` set one.
PROMPT_COMMAND='{ PS0= PS1= PS2=; } 2>/dev/null'

__space_send() {
    builtin printf '\n%s\n' "$1" >&211
}

__space_started() {
    __space_send '{"type": "started"}'
}

__space_done() {
    if (($1 != 0)); then
        __space_send '{"type": "error", "name": "ExitStatus", "value": "'"$1"'", "traceback": ""}'
    fi
    __space_send '{"type": "done"}'
}

readonly -f __space_send __space_started __space_done
__space_send '{"type": "ready"}'
