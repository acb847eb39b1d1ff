mod generator;
mod intel;
mod reading;
