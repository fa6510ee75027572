/* Programs linked against libtensorflow ask for this version by name. */
VERS_1.0 {
  global: TF_*; TFE_*; TN_*;
  local: *;
};
