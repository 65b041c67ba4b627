# The R kernel. Its own names are local, so that a cell neither sees nor removes them.
local({
  requests <- file("/dev/fd/3", "r", raw = TRUE)
  replies <- file("/dev/fd/4", "w", raw = TRUE)
  plots <- tempfile()
  dir.create(plots)
  options(warn = 1, device = function(...) grDevices::png(file.path(plots, "%04d.png"), 840, 630, res = 105))

  send <- function(...) {
    flush(stdout())
    writeLines(c("", jsonlite::toJSON(list(...), auto_unbox = TRUE)), replies)
    flush(replies)
  }

  # NULL removes a variable. Returns what undoes the change.
  set_variables <- function(variables) {
    before <- lapply(names(variables), function(name) if (name %in% names(Sys.getenv())) Sys.getenv(name))
    for (name in names(variables)) {
      if (is.null(variables[[name]])) Sys.unsetenv(name) else do.call(Sys.setenv, variables[name])
    }
    stats::setNames(before, names(variables))
  }

  send_plots <- function() {
    grDevices::graphics.off()
    for (path in list.files(plots, full.names = TRUE)) {
      png <- gsub("\n", "", jsonlite::base64_enc(readBin(path, "raw", file.size(path))), fixed = TRUE)
      unlink(path)
      send(type = "result", is_main_result = FALSE, text = "<plot>", png = png)
    }
  }

  # As at R's prompt, each visible value is printed. The last is the cell's result instead.
  evaluate <- function(code) {
    expressions <- parse(text = code)
    for (i in seq_along(expressions)) {
      outcome <- withVisible(eval(expressions[[i]], globalenv()))
      if (!outcome$visible) next
      text <- utils::capture.output(print(outcome$value))
      if (i < length(expressions)) {
        writeLines(text)
      } else if (length(text) > 0) {
        send(type = "result", is_main_result = TRUE, text = paste(text, collapse = "\n"))
      }
    }
  }

  run <- function(cell) {
    set_variables(cell$changed_variables)
    if (cell$reseed) set.seed(NULL)
    before <- set_variables(cell$variables)
    on.exit({
      set_variables(before)
      send(type = "done")
    })
    report <- function(name, value) send(type = "error", name = name, value = value, traceback = "")
    tryCatch(
      {
        send(type = "started")
        evaluate(cell$code)
      },
      error = function(error) report(class(error)[[1]], conditionMessage(error)),
      interrupt = function(condition) report("Interrupt", "")
    )
    send_plots()
  }

  loadNamespace("jsonlite")
  send(type = "ready")
  repeat {
    # An interrupt may come just after its cell has ended.
    tryCatch(
      {
        line <- readLines(requests, 1)
        if (length(line) == 0) quit(save = "no")
        run(jsonlite::parse_json(line))
      },
      interrupt = function(condition) NULL
    )
  }
})
