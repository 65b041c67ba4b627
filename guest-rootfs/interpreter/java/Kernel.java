// The Java kernel, on JShell. Cells run in this process, and so share its output.
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.FileReader;
import java.io.IOException;
import java.io.PrintStream;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Properties;
import java.util.stream.Collectors;
import jdk.jshell.EvalException;
import jdk.jshell.JShell;
import jdk.jshell.JShellException;
import jdk.jshell.Snippet;
import jdk.jshell.SnippetEvent;
import jdk.jshell.SourceCodeAnalysis;
import sun.misc.Signal;

public final class Kernel {
        private static final List<String> IMPORTS = List.of("io", "math", "nio.file", "time", "util",
                                                            "util.function", "util.regex", "util.stream");

        private final JShell shell = JShell.builder().executionEngine("local").build();
        private final PrintStream replies;
        private volatile boolean isInterrupted;

        private Kernel(PrintStream replies) {
                this.replies = replies;
        }

        private static String quote(String text) {
                return text.chars()
                        .mapToObj(c
                                  -> c < ' ' || c > '~' || c == '"' || c == '\\' ? "\\u%04x".formatted(c)
                                                                                 : Character.toString(c))
                        .collect(Collectors.joining("", "\"", "\""));
        }

        private void send(String type, String fields) {
                System.out.flush();
                replies.println("{\"type\": " + quote(type) + fields + "}");
                replies.flush();
        }

        private void sendError(String name, String value, String traceback) {
                send("error", ", \"name\": %s, \"value\": %s, \"traceback\": %s".formatted(
                                      quote(name), quote(value), quote(traceback)));
        }

        // Returns whether the snippet has failed.
        private boolean reportFailure(SnippetEvent event) {
                JShellException thrown = event.exception();

                if (event.status() == Snippet.Status.REJECTED)
                        sendError("CompilationError",
                                  shell.diagnostics(event.snippet())
                                          .map(each -> each.getMessage(null))
                                          .collect(Collectors.joining("\n")),
                                  event.snippet().source());
                else if (thrown != null)
                        sendError(thrown instanceof EvalException own ? own.getExceptionClassName()
                                                                      : "UnresolvedReference",
                                  String.valueOf(thrown.getMessage()),
                                  Arrays.stream(thrown.getStackTrace())
                                          .map(Object::toString)
                                          .collect(Collectors.joining("\n")));
                return event.status() == Snippet.Status.REJECTED || thrown != null;
        }

        // JShell shows a string as a literal, and a string's result is the string itself.
        private static String resultOf(SnippetEvent event) {
                String value = event.value();
                Snippet.SubKind kind = event.snippet().subKind();

                if (value == null || (kind != Snippet.SubKind.TEMP_VAR_EXPRESSION_SUBKIND &&
                                      kind != Snippet.SubKind.VAR_VALUE_SUBKIND))
                        return null;
                return value.length() > 1 && value.startsWith("\"") && value.endsWith("\"")
                        ? value.substring(1, value.length() - 1).translateEscapes()
                        : value;
        }

        private void evaluate(String code) {
                String result = null;

                while (!isInterrupted) {
                        SourceCodeAnalysis.CompletionInfo next =
                                shell.sourceCodeAnalysis().analyzeCompletion(code);
                        if (next.completeness() == SourceCodeAnalysis.Completeness.EMPTY)
                                break;

                        // The compiler says what is missing from a snippet that is not complete.
                        boolean isComplete = next.completeness().isComplete();
                        for (SnippetEvent event : shell.eval(isComplete ? next.source() : code)) {
                                if (event.causeSnippet() != null)
                                        continue;
                                if (reportFailure(event))
                                        return;
                                result = resultOf(event);
                        }
                        code = isComplete ? next.remaining() : "";
                }
                if (result != null)
                        send("result", ", \"is_main_result\": true, \"text\": " + quote(result));
        }

        // A process cannot change its own environment in Java, so a cell's variables are system properties.
        private void run(String request) {
                List<String> words = Arrays.stream(request.split(" ", -1))
                                             .map(word -> new String(Base64.getDecoder().decode(word), UTF_8))
                                             .toList();
                Properties properties = System.getProperties(), before = (Properties) properties.clone();

                for (int i = 1; i < words.size(); i += 2)
                        properties.put(words.get(i), words.get(i + 1));
                isInterrupted = false;
                send("started", "");
                evaluate(words.get(0));
                for (int i = 1; i < words.size(); i += 2)
                        properties.compute(words.get(i), (name, value) -> before.get(name));
                send("done", "");
        }

        private void interrupt() {
                isInterrupted = true;
                shell.stop();
        }

        public static void main(String[] arguments) throws IOException {
                Kernel kernel = new Kernel(new PrintStream("/dev/fd/4", UTF_8));
                BufferedReader requests = new BufferedReader(new FileReader("/dev/fd/3", UTF_8));

                for (String name : IMPORTS)
                        kernel.shell.eval("import java." + name + ".*;");
                Signal.handle(new Signal("INT"), signal -> kernel.interrupt());
                kernel.send("ready", "");
                requests.lines().forEach(kernel::run);
        }
}
