// `tenon run`.

#include <filesystem>
#include <iostream>
#include <set>

#include "bindings/cli/elements.h"
#include "bindings/cli/inputs.h"
#include "bindings/cli/json.h"
#include "bindings/cli/npy.h"

namespace tenon::cli {
namespace {

// An output's name comes from the model, and must not choose the folder.
std::string FileNameFor(std::string name, std::set<std::string>& taken) {
  for (char& letter : name) {
    if (std::isalnum(static_cast<uint8_t>(letter)) == 0 && letter != '-') letter = '_';
  }
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

void WriteNpyFiles(const std::vector<std::string>& names, std::vector<Owned<TF_Tensor>>& outputs,
                   const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) Fail("cannot create ", directory.string(), ": ", error.message());
  std::set<std::string> taken;
  std::vector<std::vector<std::string>> rows;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string path = directory / FileNameFor(names[i], taken);
    rows.push_back({names[i], Describe(outputs[i].get()), path});
    WriteFile(path, FormatNpy(std::move(outputs[i])));
  }
  PrintTable(rows, "lll", 0);
}

}  // namespace

int Run(const Options& options) {
  Model model(options);
  const NamedTensors inputs = ReadInputs(model, options);
  model.SetInputs(inputs);
  std::vector<Owned<TF_Tensor>>& outputs = model.Run();
  const std::vector<std::string>& names = model.output_names();
  if (!options.output_directory.empty()) {
    WriteNpyFiles(names, outputs, options.output_directory);
    return 0;
  }
  std::vector<std::string> members;
  for (size_t i = 0; i < names.size(); ++i) {
    members.push_back("\n  " + Quote(names[i]) + ": " + FormatJson(outputs[i].get()));
  }
  std::cout << '{' << Join(members, ",") << "\n}\n";
  return 0;
}

}  // namespace tenon::cli
