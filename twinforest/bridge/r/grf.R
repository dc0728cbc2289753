# Questions to a fitted grf forest. Row numbers arrive counted from 1.

forest_fields <- function(model, fields) unclass(model)[fields]

forest_predictions <- function(model, newdata, ...) as.list(predict(model, newdata, ...))

forest_splits <- function(model, max.depth) grf::split_frequencies(model, max.depth)

forest_importance <- function(model, ...) c(grf::variable_importance(model, ...))

forest_scores <- function(model, ...) grf::get_scores(model, ...)

forest_average <- function(model, ...) grf::average_treatment_effect(model, ...)
