#include "core/cpu/winograd.h"

#include <cstdlib>
#include <string_view>
#include <vector>

#include "core/base/error.h"
#include "core/base/parallel.h"
#include "core/cpu/row_block.h"

namespace tenon {
namespace {

// The constants here were tuned with benchmarks/kernels.cc.

constexpr int64_t kMaxBlockTiles = 96;
// The output channels whose products are kept until they are transformed back.
constexpr int64_t kChunkColumns = 64;
// Keeps the points of one tile out of each other's cache sets.
constexpr int64_t kStagger = 16;

int64_t CountTiles(const ConvGeometry& geometry, const WinogradTransforms& transforms) {
  return geometry.batch * DivideRoundingUp(geometry.axes[1].output, transforms.outputs_y) *
         DivideRoundingUp(geometry.axes[2].output, transforms.outputs_x);
}

// A block's transformed inputs should stay in cache, but it must have enough tiles to make up for
// reading all of the weights again.
int64_t BlockTiles(const ConvGeometry& geometry, const WinogradTransforms& transforms) {
  const int64_t tile_floats = transforms.points() * geometry.in_channels;
  const int64_t least = tile_floats * geometry.out_channels > (256 << 10) ? 48 : 18;
  return std::min(CountTiles(geometry, transforms),
                  std::clamp<int64_t>((16 << 10) / tile_floats / 6 * 6, least, kMaxBlockTiles));
}

class WinogradConvolution : public Convolution {
 public:
  WinogradConvolution(const ConvGeometry& geometry, WinogradTile tile)
      : geometry_(geometry),
        tile_(tile),
        transforms_(TransformsFor(tile)),
        layout_(MatrixLayout::Kind::kPanels, geometry.in_channels, geometry.out_channels, 0),
        tiles_(CountTiles(geometry, transforms_)),
        block_tiles_(BlockTiles(geometry, transforms_)),
        in_stride_(RoundUp(geometry.in_channels, VectorLanes())),
        chunk_panels_(std::max<int64_t>(kChunkColumns / layout_.panel_width(), 1)),
        out_stride_(RoundUp(
            std::min(chunk_panels_ * layout_.panel_width() + VectorLanes(), geometry.out_channels),
            16)),
        zeros_(geometry.in_channels) {}

  std::string layout_name() const override { return StrCat("winograd ", static_cast<int>(tile_)); }
  int64_t packed_size() const override { return transforms_.points() * MatrixStride(); }
  void Pack(const float* filter, float* packed) const override {
    constexpr int64_t kBandRows = 32;
    const int64_t depth = layout_.depth();
    const double nanos =
        0.3 * static_cast<double>(kBandRows * layout_.columns() * transforms_.points());
    ParallelFor(DivideRoundingUp(depth, kBandRows), nanos, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * kBandRows; row < end * kBandRows; row += kBandRows) {
        transforms_.filter(filter, layout_, row, std::min(row + kBandRows, depth), packed,
                           MatrixStride());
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
      return inputs_of(worker) + transforms_.points() * InputStride();
    };
    const int64_t threads = ThreadLimit();
    const int64_t chunks = DivideRoundingUp(layout_.panels(), chunk_panels_);
    int64_t blocks = DivideRoundingUp(tiles_, block_tiles_);
    const auto block_at = [&](int64_t index) {
      return Tiles{tiles_ * index / blocks, tiles_ * (index + 1) / blocks};
    };
    // With few tiles, threads share the transformed inputs and each read a part of the weights.
    if (blocks < threads && (chunks >= threads || tiles_ < 8 * threads)) {
      for (int64_t index = 0; index < blocks; ++index) {
        const Tiles block = block_at(index);
        const double nanos = 0.15 * static_cast<double>(transforms_.points() * in_stride_);
        ParallelFor(block.end - block.begin, nanos, [&](int64_t begin, int64_t end) {
          TransformInputs(input, {block.begin + begin, block.begin + end},
                          inputs_of(0) + begin * in_stride_);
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
  // A tile's first output pixel.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  // These three are between neighbouring points.
  int64_t MatrixStride() const { return layout_.packed_size() + kStagger; }
  int64_t InputStride() const { return RoundUp(block_tiles_ * in_stride_, 32) + kStagger; }
  int64_t ProductStride() const { return RoundUp(block_tiles_ * out_stride_, 32) + kStagger; }
  int64_t WorkerFloats() const { return transforms_.points() * (InputStride() + ProductStride()); }

  Corner CornerOf(int64_t tile) const {
    const int64_t down = DivideRoundingUp(geometry_.axes[1].output, transforms_.outputs_y);
    const int64_t across = DivideRoundingUp(geometry_.axes[2].output, transforms_.outputs_x);
    return {tile / across / down, tile / across % down * transforms_.outputs_y,
            tile % across * transforms_.outputs_x};
  }
  void Advance(Corner& corner) const {
    corner.x += transforms_.outputs_x;
    if (corner.x < geometry_.axes[2].output) return;
    corner = {corner.image, corner.y + transforms_.outputs_y, 0};
    if (corner.y >= geometry_.axes[1].output) corner = {corner.image + 1, 0, 0};
  }

  void TransformInputs(const float* input, Tiles tiles, float* points) const {
    const ConvAxis ys = geometry_.axes[1];
    const ConvAxis xs = geometry_.axes[2];
    const int64_t channels = geometry_.in_channels;
    const float* zeros = zeros_.data();
    Corner corner = CornerOf(tiles.begin);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, Advance(corner)) {
      const float* pixels[WinogradTransforms::kMaxPoints];
      const float** pixel = pixels;
      const int64_t top = corner.y - ys.pad;
      const int64_t left = corner.x - xs.pad;
      for (int64_t y = top; y < top + transforms_.points_y(); ++y) {
        const uint64_t width = y >= 0 && y < ys.input ? xs.input : 0;
        int64_t at = ((corner.image * ys.input + y) * xs.input + left) * channels;
        for (int64_t x = left; x < left + transforms_.points_x(); ++x, at += channels) {
          *pixel++ = static_cast<uint64_t>(x) < width ? input + at : zeros;
        }
      }
      transforms_.input(pixels, channels, points + (tile - tiles.begin) * in_stride_,
                        InputStride());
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
      starts[r] = inputs + r * in_stride_;
      offsets[r] = r * out_stride_ - column;
    }
    for (int point = 0; point < transforms_.points(); ++point, block.shift += InputStride()) {
      const float* matrix = packed + point * MatrixStride();
      const float* next = point + 1 < transforms_.points()
                              ? matrix + MatrixStride() + column * layout_.depth()
                              : packed + end % layout_.columns() * layout_.depth();
      MultiplyBlock(block, layout_, matrix, panels, {products + point * ProductStride()}, next);
    }
    TransformOutputs(products, tiles, end - column, out + column, epilogue.At(column, column));
  }

  void TransformOutputs(const float* products, Tiles tiles, int64_t channels, float* out,
                        const Epilogue& epilogue) const {
    const int64_t height = geometry_.axes[1].output;
    const int64_t width = geometry_.axes[2].output;
    const int64_t stride = geometry_.out_channels;
    Corner corner = CornerOf(tiles.begin);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, Advance(corner)) {
      const int64_t rows = std::min<int64_t>(transforms_.outputs_y, height - corner.y);
      const int64_t columns = std::min<int64_t>(transforms_.outputs_x, width - corner.x);
      const int64_t origin = ((corner.image * height + corner.y) * width + corner.x) * stride;
      // A pixel beyond the edge goes where the nearest one inside then overwrites it.
      int64_t offsets[WinogradTransforms::kMaxOutputs];
      int64_t* offset = offsets;
      for (int64_t y = transforms_.outputs_y - 1; y >= 0; --y) {
        for (int64_t x = transforms_.outputs_x - 1; x >= 0; --x) {
          *offset++ = origin + (std::min(y, rows - 1) * width + std::min(x, columns - 1)) * stride;
        }
      }
      transforms_.output(products + (tile - tiles.begin) * out_stride_, ProductStride(), channels,
                         out, offsets, epilogue);
      for (int64_t y = 0; y < rows && epilogue.needs_second_pass(); ++y) {
        ApplyActivation(epilogue.activation, out + origin + y * width * stride, columns, channels,
                        stride);
      }
    }
  }

  ConvGeometry geometry_;
  WinogradTile tile_;
  const WinogradTransforms& transforms_;
  MatrixLayout layout_;
  int64_t tiles_;
  int64_t block_tiles_;
  int64_t in_stride_;  // Between tiles, as is out_stride_.
  int64_t chunk_panels_;
  int64_t out_stride_;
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
double Cost(const ConvGeometry& geometry, const WinogradTransforms& transforms) {
  const auto tiles = static_cast<double>(CountTiles(geometry, transforms));
  const auto ins = static_cast<double>(geometry.in_channels);
  const auto outs = static_cast<double>(geometry.out_channels);
  // Weights come from memory no faster than this many tiles can use them.
  const double fetching = 1.6 * static_cast<double>(VectorLanes());
  const double time = std::max(1.05 * tiles, fetching) + tiles * (10 / outs + 14 / ins);
  // Large weights must earn the memory that they take.
  const bool is_large = transforms.points() * ins * outs * sizeof(float) > (20 << 20);
  return transforms.points() * time * (is_large ? 1.5 : 1);
}

}  // namespace

WinogradTile ChooseWinogradTile(const ConvGeometry& geometry) {
  // A smaller convolution has too little to gain.
  constexpr double kMinMultiplyAdds = 2e6;
  const auto& [zs, ys, xs] = geometry.axes;
  const double direct = static_cast<double>(geometry.output_pixels() * geometry.taps());
  if (IsSwitchedOff() || geometry.groups != 1 || !zs.is_identity() || zs.input != 1 ||
      ys.stride != 1 || xs.stride != 1 || (ys.dilation != 1 && ys.taps > 1) || xs.dilation != 1 ||
      std::min(geometry.in_channels, geometry.out_channels) < std::max<int64_t>(VectorLanes(), 8) ||
      direct * static_cast<double>(geometry.in_channels * geometry.out_channels) <
          kMinMultiplyAdds) {
    return WinogradTile::kNone;
  }
  WinogradTile best = WinogradTile::kNone;
  double lowest = 0.9 * direct;
  for (int i = 0; i < static_cast<int>(WinogradTile::kNone); ++i) {
    const WinogradTransforms& transforms = TransformsFor(static_cast<WinogradTile>(i));
    if (transforms.taps_y != ys.taps || transforms.taps_x != xs.taps) continue;
    if (const double cost = Cost(geometry, transforms); cost < lowest) {
      lowest = cost;
      best = static_cast<WinogradTile>(i);
    }
  }
  return best;
}

std::unique_ptr<Convolution> PlanWinograd(const ConvGeometry& geometry, WinogradTile tile) {
  return std::make_unique<WinogradConvolution>(geometry, tile);
}

}  // namespace tenon
