# cmake -B build -DCMAKE_PREFIX_PATH=/path/to/tenon && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(predict C)

find_package(tenon 0.1 REQUIRED)
add_executable(predict predict.c)
target_link_libraries(predict PRIVATE tenon::tenon)
