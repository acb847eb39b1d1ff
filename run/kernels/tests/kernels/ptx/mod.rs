mod accesses;
mod affine;
mod cases;
mod hardware;
mod reading;
mod running;
