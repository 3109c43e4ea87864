# Times drop1 or one profile interval: Rscript refits.R TASK FORMULA CSV
# Prints the result and then the seconds taken, which leave out the fit.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[3], stringsAsFactors = TRUE)
model <- glm(as.formula(arguments[2]), poisson, data)
start <- Sys.time()
answer <- if (arguments[1] == "drop1") drop1(model)$Deviance[-1] - deviance(model) else confint(model, "x0")
cat(sprintf("%.17g", c(answer, as.numeric(Sys.time() - start, units = "secs"))))
