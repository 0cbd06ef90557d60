// A library under cuFile's soname that has none of its functions, for the sample's RPATH to find.
