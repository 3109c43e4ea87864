# Times glm.fit, glm.nb or fastglm: Rscript peers.R FITTER FAMILY N P FILE REPEATS
# FILE holds X by columns and then one or more y, as doubles, which the repeats take in turn.
# Prints the last coef, se and deviance, and the times.
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[3])
p <- as.integer(arguments[4])
input <- file(arguments[5], "rb")
X <- matrix(readBin(input, "double", n * p), n, p)
Y <- matrix(readBin(input, "double", file.size(arguments[5]) / 8 - n * p), n)
close(input)
family <- switch(arguments[2], poisson = poisson(), binomial = binomial(), gamma = Gamma("log"))

fitters <- list(
  glm.fit = function() {
    model <- glm.fit(X, y, family = family)
    c(model$coefficients, summary.glm(model)$coefficients[, 2], model$deviance)
  },
  glm.nb = function() {
    model <- MASS::glm.nb(y ~ 0 + X)
    c(model$coefficients, sqrt(diag(vcov(model))), model$deviance)
  },
  fastglm = function() {
    model <- fastglm::fastglm(X, y, family = family, method = 2) # Cholesky, its fastest.
    c(model$coefficients, model$se, model$deviance)
  }
)
seconds <- c()
for (i in seq_len(as.integer(arguments[6]))) {
  y <- Y[, (i - 1) %% ncol(Y) + 1]
  start <- Sys.time()
  answer <- fitters[[arguments[1]]]()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.17g", c(answer, seconds)))
