#include "core/cpu/winograd.h"

#include <cstdlib>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/parallel.h"
#include "core/cpu/winograd_tiling.h"

namespace tenon {
namespace {

// The numbers in this file were tuned with benchmarks/kernels.cc.

constexpr int64_t kMaxBlockTiles = 96;
// The output channels whose products are kept until they are transformed back.
constexpr int64_t kChunkColumns = 64;
// Keeps the points of one tile out of each other's cache sets.
constexpr int64_t kStagger = 16;

// A block's transformed inputs should stay in cache, but it must have enough tiles to make up for
// reading all of the weights again.
int64_t BlockTiles(int64_t tile_floats, int64_t columns) {
  const int64_t least = tile_floats * columns > (256 << 10) ? 48 : 18;
  const int64_t unit = columns > VectorLanes() ? 6 : 8;  // The rows of a register tile.
  return RoundUp(std::clamp((16 << 10) / tile_floats, least, kMaxBlockTiles), unit);
}

class WinogradConvolution : public Convolution {
 public:
  WinogradConvolution(ConvPass pass, WinogradTile tile)
      : pass_(std::move(pass)),
        tile_(tile),
        tiling_(pass_.geometry(), tile),
        transforms_(TransformsFor(tile)),
        channels_(pass_.geometry().in_channels),
        layout_(MatrixLayout::Kind::kPanels, tiling_.pieces * channels_,
                pass_.geometry().out_channels, 0),
        block_tiles_(
            std::min(tiling_.tiles, BlockTiles(points() * layout_.depth(), layout_.columns()))),
        chunk_panels_(std::max<int64_t>(kChunkColumns / layout_.panel_width(), 1)),
        input_row_(RoundUp(layout_.depth(), VectorLanes())),
        product_row_(RoundUp(
            std::min(chunk_panels_ * layout_.panel_width() + VectorLanes(), layout_.columns()),
            16)),
        matrix_stride_(layout_.packed_size() + kStagger),
        input_stride_(RoundUp(block_tiles_ * input_row_, 32) + kStagger),
        product_stride_(RoundUp(block_tiles_ * product_row_, 32) + kStagger),
        zeros_(channels_) {}

  std::string layout_name() const override {
    std::string name = StrCat("winograd ", tile_.outputs, pass_.view_name());
    for (const TiledAxis& axis : tiling_.axes) {
      name += StrCat(axis.tile_taps, ' ', axis.tap_step, axis.pieces);
    }
    return name;
  }
  int64_t packed_size() const override { return points() * matrix_stride_; }
  void Pack(const float* filter, float* packed) const override {
    constexpr int64_t kBandRows = 32;
    const Memory pieces = HasWholeFilter() ? Memory() : CutIntoPieces(filter);
    if (!HasWholeFilter()) filter = pieces.data<float>();
    const int64_t depth = layout_.depth();
    const double nanos = 0.3 * static_cast<double>(kBandRows * layout_.columns() * points());
    ParallelFor(DivideRoundingUp(depth, kBandRows), nanos, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * kBandRows; row < end * kBandRows; row += kBandRows) {
        transforms_.filter(filter, layout_, row, std::min(row + kBandRows, depth), packed,
                           matrix_stride_);
      }
    });
  }

  size_t ScratchBytes() const override { return WorkerFloats() * ThreadLimit() * sizeof(float); }
  void Run(const float* input, const float* packed, float* out, const Epilogue& epilogue,
           std::byte* scratch) const override {
    const auto inputs_of = [&](int worker) {
      return reinterpret_cast<float*>(scratch) + worker * WorkerFloats();
    };
    const auto products_of = [&](int worker) {
      return inputs_of(worker) + points() * input_stride_;
    };
    const int64_t tiles = tiling_.tiles;
    const int64_t threads = ThreadLimit();
    const int64_t chunks = DivideRoundingUp(layout_.panels(), chunk_panels_);
    int64_t blocks = DivideRoundingUp(tiles, block_tiles_);
    const auto block_at = [&](int64_t index) {
      return Tiles{tiles * index / blocks, tiles * (index + 1) / blocks};
    };
    // With few tiles, threads share the transformed inputs and each read a part of the weights.
    if (blocks < threads && (chunks >= threads || tiles < 6 * threads)) {
      for (int64_t index = 0; index < blocks; ++index) {
        const Tiles block = block_at(index);
        const double nanos = 0.2 * static_cast<double>(points() * input_row_);
        ParallelFor(block.end - block.begin, nanos, [&](int64_t begin, int64_t end) {
          TransformInputs(input, {block.begin + begin, block.begin + end},
                          inputs_of(0) + begin * input_row_);
        });
        ParallelTasks(chunks, [&](int64_t chunk, int worker) {
          FinishChunk(block, chunk, inputs_of(0), packed, products_of(worker), out, epilogue);
        });
      }
      return;
    }
    blocks = RoundUp(blocks, threads);
    ParallelTasks(blocks, [&](int64_t index, int worker) {
      const Tiles block = block_at(index);
      TransformInputs(input, block, inputs_of(worker));
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        FinishChunk(block, chunk, inputs_of(worker), packed, products_of(worker), out, epilogue);
      }
    });
  }

 private:
  struct Tiles {
    int64_t begin;
    int64_t end;
  };

  int points() const { return tile_.points(); }
  int64_t WorkerFloats() const { return points() * (input_stride_ + product_stride_); }

  // Whether the filter is one piece as it lies.
  bool HasWholeFilter() const {
    const auto is_whole = [](const TiledAxis& axis) { return axis.taps == axis.tile_taps; };
    return tiling_.pieces == 1 && std::ranges::all_of(tiling_.axes, is_whole) &&
           pass_.out_stride == 1;
  }

  // The filter as [taps of a tile, pieces, in channels, out channels], with zeros past its edges.
  Memory CutIntoPieces(const float* filter) const {
    const auto& [zs, ys, xs] = tiling_.axes;
    const int64_t size = channels_ * layout_.columns();
    Memory pieces(ys.tile_taps * xs.tile_taps * tiling_.pieces * size * sizeof(float));
    float* to = pieces.data<float>();
    for (int tap = 0; tap < ys.tile_taps * xs.tile_taps; ++tap) {
      for (int64_t piece = 0; piece < tiling_.pieces; ++piece, to += size) {
        const int64_t line = piece / std::ssize(xs.pieces);
        const int64_t z = zs.pieces[line / std::ssize(ys.pieces)];
        const int64_t y =
            ys.pieces[line % std::ssize(ys.pieces)] + tap / xs.tile_taps * ys.tap_step;
        const int64_t x =
            xs.pieces[piece % std::ssize(xs.pieces)] + tap % xs.tile_taps * xs.tap_step;
        if (y >= ys.taps || x >= xs.taps) {
          std::fill_n(to, size, 0.0f);
          continue;
        }
        CopyMatrix(filter + pass_.tap_offsets[(z * ys.taps + y) * xs.taps + x], pass_.in_stride,
                   pass_.out_stride, channels_, layout_.columns(), to, layout_.columns());
      }
    }
    return pieces;
  }

  // Transforms what one piece reads for one tile. `plane` is null outside the input.
  void TransformPiece(const float* plane, int64_t top, int64_t left, float* points) const {
    const TiledAxis& ys = tiling_.axes[1];
    const TiledAxis& xs = tiling_.axes[2];
    const int64_t y_step = ys.stride * ys.output_step;
    const int64_t x_step = xs.stride * xs.output_step;
    const int64_t channels = channels_;
    const float* zeros = zeros_.data();
    const float* pixels[WinogradTransforms::kMaxPoints];
    const float** pixel = pixels;
    for (int64_t y = top, rows = ys.points(); rows > 0; --rows, y += y_step) {
      const uint64_t width = plane != nullptr && y >= 0 && y < ys.input ? xs.input : 0;
      const int64_t line = y * xs.input;
      for (int64_t x = left, columns = xs.points(); columns > 0; --columns, x += x_step) {
        *pixel++ = static_cast<uint64_t>(x) < width ? plane + (line + x) * channels : zeros;
      }
    }
    transforms_.input(pixels, channels, points, input_stride_);
  }

  void TransformInputs(const float* input, Tiles tiles, float* points) const {
    const auto& [zs, ys, xs] = tiling_.axes;
    const int64_t plane_size = ys.input * xs.input * channels_;
    WinogradTiling::Position at = tiling_.PositionOf(tiles.begin);
    for (int64_t row = 0; row < tiles.end - tiles.begin; ++row, tiling_.Advance(at)) {
      const int64_t top = ys.Corner(at[2]) * ys.stride - ys.pad;
      const int64_t left = xs.Corner(at[3]) * xs.stride - xs.pad;
      float* to = points + row * input_row_;
      for (const int64_t tap_z : zs.pieces) {
        const int64_t z = at[1] * zs.stride + tap_z * zs.dilation - zs.pad;
        const float* plane =
            z >= 0 && z < zs.input ? input + (at[0] * zs.input + z) * plane_size : nullptr;
        for (const int64_t tap_y : ys.pieces) {
          for (const int64_t tap_x : xs.pieces) {
            TransformPiece(plane, top + tap_y * ys.dilation, left + tap_x * xs.dilation, to);
            to += channels_;
          }
        }
      }
    }
  }

  // Multiplies a block's transformed inputs by some panels, and stores those output channels.
  void FinishChunk(Tiles tiles, int64_t chunk, const float* inputs, const float* packed,
                   float* products, float* out, const Epilogue& epilogue) const {
    const PanelRange panels = {chunk * chunk_panels_,
                               std::min((chunk + 1) * chunk_panels_, layout_.panels())};
    const int64_t column = layout_.FirstColumn(panels.begin);
    const int64_t end = layout_.FirstColumn(panels.end);
    const float* starts[kMaxBlockTiles];
    int64_t offsets[kMaxBlockTiles];
    RowBlock block = {tiles.end - tiles.begin, 1, layout_.depth(), starts, 0, offsets};
    for (int64_t r = 0; r < block.rows; ++r) {
      starts[r] = inputs + r * input_row_;
      offsets[r] = r * product_row_ - column;
    }
    const int count = points();
    for (int point = 0; point < count; ++point, block.shift += input_stride_) {
      const float* matrix = packed + point * matrix_stride_;
      const float* next = point + 1 < count ? matrix + matrix_stride_ + column * layout_.depth()
                                            : packed + end % layout_.columns() * layout_.depth();
      MultiplyBlock(block, layout_, matrix, panels, {products + point * product_stride_}, next);
    }
    const int64_t offset = pass_.out_offset + column;
    TransformOutputs(products, tiles, end - column, out + offset, epilogue.At(column, offset));
  }

  void TransformOutputs(const float* products, Tiles tiles, int64_t channels, float* out,
                        const Epilogue& epilogue) const {
    const auto& [zs, ys, xs] = tiling_.axes;
    const Patches::OutputStrides strides = pass_.patches.out_strides();
    const int64_t y_stride = ys.output_step * strides[2];
    const int64_t x_stride = xs.output_step * strides[3];
    const auto outputs_from = [](const TiledAxis& axis, int64_t corner) {
      int64_t count = axis.tile_outputs;
      while (corner + (count - 1) * axis.output_step >= axis.output) --count;
      return count;
    };
    WinogradTiling::Position at = tiling_.PositionOf(tiles.begin);
    for (int64_t row = 0; row < tiles.end - tiles.begin; ++row, tiling_.Advance(at)) {
      const int64_t top = ys.Corner(at[2]);
      const int64_t left = xs.Corner(at[3]);
      const int64_t height = outputs_from(ys, top);
      const int64_t width = outputs_from(xs, left);
      const int64_t origin =
          at[0] * strides[0] + at[1] * strides[1] + top * strides[2] + left * strides[3];
      // A pixel beyond the edge goes where the nearest one inside then overwrites it.
      int64_t offsets[WinogradTransforms::kMaxPoints];
      int64_t* offset = offsets;
      for (int64_t y = ys.tile_outputs - 1; y >= 0; --y) {
        const int64_t line = origin + std::min(y, height - 1) * y_stride;
        for (int64_t x = xs.tile_outputs - 1; x >= 0; --x) {
          *offset++ = line + std::min(x, width - 1) * x_stride;
        }
      }
      transforms_.output(products + row * product_row_, product_stride_, channels, out, offsets,
                         epilogue);
      for (int64_t y = 0; y < height && epilogue.needs_second_pass(); ++y) {
        ApplyActivation(epilogue.activation, out + origin + y * y_stride, width, channels,
                        x_stride);
      }
    }
  }

  ConvPass pass_;
  WinogradTile tile_;
  WinogradTiling tiling_;
  WinogradTransforms transforms_;
  int64_t channels_;
  MatrixLayout layout_;
  int64_t block_tiles_;
  int64_t chunk_panels_;
  // Between neighbouring tiles.
  int64_t input_row_;
  int64_t product_row_;
  // Between neighbouring points.
  int64_t matrix_stride_;
  int64_t input_stride_;
  int64_t product_stride_;
  std::vector<float> zeros_;
};

bool IsSwitchedOff() {
  static const bool off = [] {
    const char* value = std::getenv("TENON_WINOGRAD");
    return value != nullptr && std::string_view(value) == "0";
  }();
  return off;
}

// In multiply-adds per pair of channels.
double Cost(const ConvGeometry& geometry, WinogradTile tile) {
  const WinogradTiling tiling(geometry, tile);
  const auto tiles = static_cast<double>(tiling.tiles);
  const auto matrices = static_cast<double>(tiling.pieces * tile.points());
  const auto ins = static_cast<double>(geometry.in_channels);
  const auto outs = static_cast<double>(geometry.out_channels);
  const auto lanes = static_cast<double>(VectorLanes());
  // Weights come from memory no faster than a certain number of tiles can use them.
  const double products = matrices * (std::max(1.05 * tiles, 2 * lanes) + 2);
  // Transforms are bound by the caches, so wider vectors speed them up less than the products.
  const double vectors = 10 * matrices / outs + 14 * tile.points() / ins;
  const double calls = 900 * static_cast<double>(tiling.pieces + 1) / (ins * outs);
  const double transforms = tiles * (vectors + calls) * (0.5 + lanes / 16);
  // Large weights must earn the memory that they take and the time to make them.
  const double bytes = matrices * ins * outs * sizeof(float);
  const double growth = matrices / static_cast<double>(geometry.taps());
  const double allowance = growth > 5 ? 4 << 20 : growth > 2 ? 8 << 20 : 20 << 20;
  const double luxury = bytes > allowance ? 1.5 : 1;
  return (products + transforms) * luxury * std::max(bytes / (64 << 20), 1.0);
}

}  // namespace

std::optional<WinogradTile> ChooseWinogradTile(const ConvGeometry& geometry) {
  // A smaller convolution has too little to gain.
  constexpr double kMinMultiplyAdds = 2e6;
  const double direct =
      static_cast<double>(geometry.output_pixels()) * static_cast<double>(geometry.taps());
  const int64_t ins = geometry.in_channels;
  const int64_t outs = geometry.out_channels;
  if (IsSwitchedOff() || geometry.groups != 1 || geometry.taps() <= 1 ||
      std::min(ins, outs) < std::max<int64_t>(VectorLanes(), 8) ||
      direct * static_cast<double>(ins * outs) < kMinMultiplyAdds) {
    return std::nullopt;
  }
  std::optional<WinogradTile> best;
  double lowest = 0.9 * direct;
  for (const WinogradTile& tile : kWinogradTiles) {
    if (const double cost = Cost(geometry, tile); cost < lowest) {
      lowest = cost;
      best = tile;
    }
  }
  return best;
}

std::unique_ptr<Convolution> PlanWinograd(ConvPass pass, WinogradTile tile) {
  return std::make_unique<WinogradConvolution>(std::move(pass), tile);
}

}  // namespace tenon
