# Writes the JSON files of values that R gives: Rscript tests/reference/make.R
# Needs MASS, statmod, sandwich, brglm2 and jsonlite. The data sets are from R's datasets and MASS packages;
# each case names its own, whose help page credits the original study.
library(MASS)
control <- glm.control(epsilon = 1e-14, maxit = 200)

describe <- function(source, family, link, model, dispersion = NULL, ...) {
  # R stops on the deviance, which leaves a non-canonical fit short of its optimum.
  X <- model.matrix(model)
  for (i in 1:50) {
    start <- ifelse(is.na(coef(model)), 0, coef(model))
    refit <- glm.fit(X, model$y, model$prior.weights, start = start, offset = model$offset,
                     family = model$family, control = glm.control(epsilon = 1e-10))
    kept <- setdiff(names(refit), c("null.deviance", "df.null"))
    model[kept] <- refit[kept]
  }
  report <- suppressWarnings(summary.glm(model, dispersion = dispersion))
  se <- rep(NA, ncol(X))
  se[!report$aliased] <- report$coefficients[, 2]
  kinds <- c("response", "pearson", "deviance", "working")
  list(
    source = source, family = family, link = link, parameters = list(...),
    X = unname(X[, ]), y = unname(model$y), weights = unname(model$prior.weights),
    offset = unname(model$offset), coef = unname(coef(model)), se = se,
    p_value = unname(report$coefficients[, 4]), dispersion = report$dispersion,
    deviance = deviance(model), null_deviance = model$null.deviance,
    df_resid = model$df.residual, df_null = model$df.null,
    residuals = sapply(kinds, function(kind) unname(residuals(model, kind)), simplify = FALSE),
    influence = lapply(c(
      list(leverage = hatvalues(model)),
      # Given a dispersion, these would still estimate their own.
      if (is.null(dispersion)) list(cooks_distance = cooks.distance(model), deviance = rstandard(model),
                                    pearson = rstandard(model, type = "pearson"),
                                    studentized = rstudent(model))
    ), unname)
  )
}
fit <- function(formula, family, data) glm(formula, family, data, control = control)

cases <- list(
  describe("datasets::npk", "Gaussian", "identity", fit(yield ~ block + N * P * K, gaussian, npk)),
  describe("datasets::cars", "Gaussian", "log", fit(dist ~ speed, gaussian("log"), cars)),
  describe("MASS::Insurance", "Poisson", "log",
           fit(Claims ~ District + Age + offset(log(Holders)), poisson, Insurance)),
  describe("datasets::InsectSprays", "Poisson", "log", fit(count ~ 0 + spray, poisson, InsectSprays)),
  describe("datasets::warpbreaks", "QuasiPoisson", "sqrt",
           fit(breaks ~ wool + tension, quasipoisson("sqrt"), warpbreaks)),
  describe("MASS::menarche", "Binomial", "probit",
           fit(cbind(Menarche, Total - Menarche) ~ Age, binomial("probit"), menarche)),
  describe("MASS::menarche", "QuasiBinomial", "cloglog",
           fit(cbind(Menarche, Total - Menarche) ~ Age, quasibinomial("cloglog"),
               subset(menarche, Age < 17))),  # Beyond 17, R clamps the mean.
  describe("datasets::mtcars", "Binomial", "logit", fit(am ~ wt + hp, binomial, mtcars)),
  describe("datasets::trees", "Gamma", "inverse", fit(Volume ~ Girth + Height, Gamma, trees)),
  describe("datasets::cars", "InverseGaussian", "log", fit(dist ~ speed, inverse.gaussian("log"), cars)),
  describe("MASS::quine", "NegativeBinomial", "log",
           fit(Days ~ Eth + Age, negative.binomial(1.3), quine), dispersion = 1, theta = 1.3),
  describe("datasets::InsectSprays", "Tweedie", "log",
           fit(count ~ spray, statmod::tweedie(1.4, 0), InsectSprays), power = 1.4)
)
save <- function(cases, name) {
  lines <- sapply(cases, jsonlite::toJSON, digits = I(15), auto_unbox = TRUE, null = "null", na = "null")
  writeLines(c("[", paste(lines, collapse = ",\n"), "]"), file.path("tests/reference", name))
}
save(cases, "fits.json")

outline <- function(source, family, link, method, model, ...) {
  list(source = source, family = family, link = link, method = method,
       X = unname(model.matrix(model)[, ]), y = unname(model$y), weights = unname(model$prior.weights),
       offset = unname(model$offset),
       expected = list(coef = unname(coef(model)), se = unname(sqrt(diag(vcov(model)))),
                       deviance = deviance(model), ...))
}
firth <- function(source, formula, family, data) {
  model <- glm(formula, family, data, method = brglm2::brglmFit, type = "AS_mean",
               epsilon = 1e-11, maxit = 5000)
  outline(source, tools::toTitleCase(family$family), family$link, "firth", model)
}
with_theta <- function(source, model) {
  # glm.nb reports the standard error from its last iteration but one.
  se <- attr(theta.ml(model$y, fitted(model), eps = 1e-13, limit = 100), "SE")
  outline(source, "NegativeBinomial", model$family$link, "ml", model, theta = model$theta,
          theta_se = se, aic = AIC(model), bic = BIC(model))
}
with_aic <- function(source, family, model) {
  outline(source, family, model$family$link, "ml", model, aic = AIC(model), bic = BIC(model))
}
data(endometrial, package = "brglm2")
sprays <- transform(InsectSprays, count = count * (spray != "C"), row = seq_along(count) / 72)
strict <- glm.control(epsilon = 1e-13, maxit = 500)
save(c(
  lapply(c("logit", "probit", "cloglog"), function(link)
    firth("brglm2::endometrial", HG ~ NV + PI + EH, binomial(link), endometrial)),
  list(
    firth("datasets::mtcars", am ~ wt + qsec + gear, binomial(), mtcars),
    firth("MASS::menarche", cbind(Menarche, Total - Menarche) ~ Age, binomial(), menarche),
    firth("datasets::InsectSprays, with spray C set to zero", count ~ spray + row, poisson(), sprays),
    firth("datasets::warpbreaks", breaks ~ wool + tension, poisson("sqrt"), warpbreaks),
    firth("MASS::Insurance", Claims ~ District + Age + offset(log(Holders)), poisson(), Insurance),
    with_theta("MASS::quine", glm.nb(Days ~ Eth + Age, quine, control = strict)),
    with_theta("datasets::warpbreaks",
               glm.nb(breaks ~ wool + tension, warpbreaks, link = sqrt, control = strict)),
    with_aic("datasets::cars", "Gaussian",
             glm(dist ~ speed, gaussian, cars, weights = 1 / speed, control = control)),
    with_aic("MASS::Insurance", "Poisson", fit(Claims ~ Age + offset(log(Holders)), poisson, Insurance)),
    with_aic("MASS::menarche", "Binomial", fit(cbind(Menarche, Total - Menarche) ~ Age, binomial, menarche))
  )
), "estimators.json")

epilepsy <- transform(epil, trt = as.character(trt), visit = paste0("v", period))
epilepsy <- epilepsy[c("y", "trt", "lbase", "lage", "visit", "subject")]
formula <- y ~ lbase + trt + lage + visit + lbase:trt
counts <- glm(formula, poisson, epilepsy, control = control)
quasi <- glm(formula, quasipoisson, epilepsy, control = control)
spread <- glm.nb(formula, epilepsy, control = strict)
errors <- function(cov) unname(sqrt(diag(cov)))
normal <- lm(y ~ lbase + trt, epilepsy, weights = rep(1:2, 118))
save(list(list(
  source = "MASS::epil", data = as.list(epilepsy),
  se = list(
    HC0 = errors(sandwich::vcovHC(counts, "HC0")), HC1 = errors(sandwich::vcovHC(counts, "HC1")),
    HC2 = errors(sandwich::vcovHC(counts, "HC2")), HC3 = errors(sandwich::vcovHC(counts, "HC3"))
  ),
  one_way = errors(sandwich::vcovCL(counts, ~subject)),
  one_way_hc1 = errors(sandwich::vcovCL(counts, ~subject, type = "HC1")),
  two_way = unname(sandwich::vcovCL(counts, ~ subject + visit)),
  anova = anova(quasi, test = "F")[-1, "Pr(>F)"],
  drop1 = drop1(counts, test = "LRT")[-1, "Pr(>Chi)"],
  score = anova(counts, test = "Rao")[-1, "Rao"],
  theta = 2 * c(logLik(spread) - logLik(update(spread, . ~ . - visit))),
  profile = unname(confint(profile(counts, del = 0.02, maxsteps = 300))),
  observation = unname(predict(normal, epilepsy[1:3, ], interval = "prediction", weights = 2))
)), "inference.json")
