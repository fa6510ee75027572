module recommender

go 1.19

require tenon v0.0.0

replace tenon => ../../bindings/go
