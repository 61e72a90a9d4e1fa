# The progression of diabetes in 442 patients, from 10 measurements.
name: diabetes
