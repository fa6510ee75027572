// The subcommands. Each returns the exit status, or throws.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tenon::cli {

struct Options {
  std::string model;
  std::optional<std::string> tags;  // Separated by commas.
  std::optional<std::string> signature;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  int threads = 0;
  bool unoptimized = false;
  std::vector<std::string> allowed_paths;
  bool trusts_model = false;
  int memory_limit_mb = 0;
  std::string device = "cpu";

  std::string output_directory;

  int batch = 1;
  std::vector<std::string> shapes;
  double seconds = 1;
  int runs = 0;  // 0 lets `seconds` decide.
  int top = 10;
  std::string trace;
};

int Show(const Options& options);
int Check(const Options& options);
int Run(const Options& options);
int Bench(const Options& options);

}  // namespace tenon::cli
