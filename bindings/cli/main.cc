#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <iostream>

#include "bindings/cli/commands.h"
#include "bindings/cli/support.h"

namespace tenon::cli {
namespace {

constexpr int kUsageStatus = 2;

constexpr const char* kInputsHelp = R"(An INPUT is one of:
  NAME=FILE.npy    a NumPy array; NAME= is optional if the signature has one input
  NAME=FILE.json   nested JSON arrays
  NAME=JSON        the same in place, such as 'x=[[1, 2]]' or 'text=["hello"]'
  FILE.json        a JSON object with a member for each input; - reads it from standard input)";

// An option that takes one value each time, and may be repeated.
void AddList(CLI::App& command, const char* flags, std::vector<std::string>& values,
             const char* value_name, const char* help) {
  // CLI11's own lists would take a JSON array apart.
  const auto append = [&values](const CLI::results_t& given) {
    values.insert(values.end(), given.begin(), given.end());
    return true;
  };
  command.add_option(flags, append, help)->type_name(value_name)->take_all();
}

CLI::App& AddCommand(CLI::App& app, const char* name, const char* help, Options& options) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("MODEL", options.model, "A SavedModel's folder, or a frozen graph (.pb)")
      ->type_name("")
      ->required();
  command.add_option("-t,--tags", options.tags, "The MetaGraph's tags, separated by commas")
      ->type_name("TAGS");
  command.add_option("-s,--signature", options.signature, "The signature's key")->type_name("KEY");
  return command;
}

CLI::App& AddInspectingCommand(CLI::App& app, const char* name, const char* help,
                               Options& options) {
  CLI::App& command = AddCommand(app, name, help, options);
  AddList(command, "--output", options.outputs, "NAME", "A frozen graph's output; repeatable");
  return command;
}

CLI::App& AddRunningCommand(CLI::App& app, const char* name, const char* help, Options& options) {
  CLI::App& command = AddCommand(app, name, help, options);
  command.add_option("INPUT", options.inputs, "See below")->type_name("");
  AddList(command, "-i,--input", options.inputs, "INPUT", "The same as a flag; repeatable");
  AddList(command, "--output", options.outputs, "NAME", "Compute only this output; repeatable");
  command
      .add_option("--threads", options.threads, "The most threads to use; by default every core")
      ->check(CLI::Range(0, 4096).description(""));
  command.add_flag("--no-optimize", options.unoptimized, "Run the graph as written");
  AddList(command, "--allow-path", options.allowed_paths, "PATH",
          "Let the model read and write here; repeatable");
  command.add_flag("--trust-model", options.trusts_model, "Let the model touch any file");
  command
      .add_option("--memory-limit-mb", options.memory_limit_mb,
                  "The most memory that the model may use")
      ->check(CLI::Range(0, 1 << 30).description(""));
  return *command.footer(kInputsHelp);
}

int Main(int argc, char** argv) {
  CLI::App app("Inspects, runs and times TensorFlow models.", "tenon");
  app.set_version_flag("--version", Concat("tenon ", TN_Version()));
  app.require_subcommand(1);
  Options options;
  const CLI::App& show = AddInspectingCommand(
      app, "show", "List a model's signatures, or a checkpoint's tensors", options);
  CLI::App& check = AddInspectingCommand(
      app, "check", "List each signature's unsupported ops; fail if there are any", options);
  check.add_option("--device", options.device, "With gpu, also list the ops that would fall back")
      ->transform(CLI::IsMember({"cpu", "gpu"}, CLI::ignore_case));
  CLI::App& run =
      AddRunningCommand(app, "run", "Run a signature, and print its outputs as JSON", options);
  run.add_option("-o,--output-dir", options.output_directory,
                 "Write a .npy file per output here instead")
      ->type_name("DIR");
  CLI::App& bench = AddRunningCommand(
      app, "bench", "Time a signature and its ops; missing inputs are made up", options);
  const CLI::Validator positive = CLI::Range(1, 100'000'000).description("");
  bench.add_option("--batch", options.batch, "A made-up input's first dimension, if unknown (1)")
      ->check(positive);
  AddList(bench, "--shape", options.shapes, "NAME=1,2,3", "A made-up input's shape; repeatable");
  bench.add_option("--seconds", options.seconds, "How long to measure (1)")
      ->check(CLI::Range(0.0, 1e6).description(""));
  bench.add_option("--runs", options.runs, "Measure exactly this many runs instead")
      ->check(positive);
  bench.add_option("--top", options.top, "How many of the slowest nodes to list (10)");
  bench.add_option("--trace", options.trace, "Write one run as a Chrome trace")->type_name("FILE");

  if (argc == 1) {
    std::cerr << app.help();
    return kUsageStatus;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageStatus;
  }
  const int status = (show ? Show : check ? Check : run ? Run : Bench)(options);
  if (!std::cout.flush()) Fail("cannot write to standard output");
  return status;
}

}  // namespace
}  // namespace tenon::cli

int main(int argc, char** argv) {
  try {
    return tenon::cli::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    std::cerr << "tenon: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "tenon: " << tenon::cli::Printable(error.what()) << '\n';
  }
  return 1;
}
