// A path tracer for spheres on a chequered floor, over a bounding volume hierarchy. Neighbouring threads part ways in
// the tree, at each material and in the number of bounces.
// One rounding can send a path elsewhere, so nothing is fused or approximated: any host can then reproduce every pixel.
// nvcc: -fmad=false
#define BOUNCES 6
#define NEAR 0.001f
#define FAR 60.0f
#define STACK 32
#define SUN Vec{-0.64f, 0.6f, 0.48f}
#define SUNLIGHT Vec{1.25f, 1.05f, 0.75f}

struct Vec { float x, y, z; };

__device__ Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ Vec operator*(Vec a, Vec b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
__device__ Vec operator*(Vec a, float s) { return {a.x * s, a.y * s, a.z * s}; }
__device__ float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ Vec unit(Vec a) { return a * (1.0f / sqrtf(dot(a, a))); }

enum Material { MATTE, MIRROR, GLASS };

struct __align__(16) Sphere { Vec centre; float radius; Vec colour; Material material; };

// A leaf holds `count` spheres from `first`. Otherwise the children are nodes `first` and `first + 1`, split along
// axis `-count`.
struct __align__(16) Node { Vec low; int first; Vec high; int count; };

// The ray through pixel (x, y) runs along corner + right * x + down * y.
struct Camera { Vec eye, corner, right, down; };

// Uniform in [0, 1).
__device__ float draw(unsigned &state) {
    state = state * 747796405u + 2891336453u;
    unsigned bits = (state ^ (state >> 15)) * 2246822519u;
    return ((bits ^ (bits >> 13)) >> 8) * (1.0f / 16777216.0f);
}

__device__ Vec draw_in_ball(unsigned &state) {
    for (;;) {
        Vec point = {2.0f * draw(state) - 1.0f, 2.0f * draw(state) - 1.0f, 2.0f * draw(state) - 1.0f};
        if (dot(point, point) < 0.99f) return point;
    }
}

__device__ bool enters(const Node &node, Vec origin, Vec inverse, float distance) {
    Vec a = (node.low - origin) * inverse, b = (node.high - origin) * inverse;
    float in = fmaxf(fmaxf(fminf(a.x, b.x), fminf(a.y, b.y)), fmaxf(fminf(a.z, b.z), 0.0f));
    float out = fminf(fminf(fmaxf(a.x, b.x), fmaxf(a.y, b.y)), fminf(fmaxf(a.z, b.z), distance));
    return in <= out;
}

// The first sphere that the ray meets within `distance`, which shrinks to it; or -1.
__device__ int nearest(const Node *nodes, const Sphere *spheres, Vec origin, Vec direction, float &distance) {
    Vec inverse = {1.0f / direction.x, 1.0f / direction.y, 1.0f / direction.z};
    int backwards = (direction.x < 0.0f) | (direction.y < 0.0f) << 1 | (direction.z < 0.0f) << 2;
    int stack[STACK], depth = 0, hit = -1;
    stack[depth++] = 0;
    while (depth > 0) {
        Node node = nodes[stack[--depth]];
        if (!enters(node, origin, inverse, distance)) continue;
        if (node.count <= 0) {
            int nearer = backwards >> -node.count & 1;
            stack[depth++] = node.first + 1 - nearer;
            stack[depth++] = node.first + nearer;
        }
#pragma unroll 1
        for (int i = node.first; i < node.first + node.count; i++) {
            Vec to_centre = spheres[i].centre - origin;
            float along = dot(to_centre, direction);
            Vec across = to_centre - direction * along;
            float square = spheres[i].radius * spheres[i].radius - dot(across, across);
            if (square < 0.0f) continue;
            float half_chord = sqrtf(square);
            float t = along - half_chord > NEAR ? along - half_chord : along + half_chord;
            if (t > NEAR && t < distance) {
                distance = t;
                hit = i;
            }
        }
    }
    return hit;
}

// Pale at the horizon and blue above.
__device__ Vec sky(Vec direction) {
    return Vec{0.62f, 0.66f, 0.72f} + Vec{-0.42f, -0.34f, -0.14f} * sqrtf(fmaxf(direction.y, 0.0f));
}

// The share of the sun's light that falls on a matte surface, by a shadow ray to some point of its disc.
__device__ float sunshine(const Node *nodes, const Sphere *spheres, Vec point, Vec normal, unsigned &state) {
    Vec direction = unit(SUN + draw_in_ball(state) * 0.08f);
    float cosine = dot(direction, normal), distance = FAR;
    return cosine > 0.0f && nearest(nodes, spheres, point, direction, distance) < 0 ? cosine : 0.0f;
}

__device__ Vec scatter(Material material, Vec direction, Vec normal, unsigned &state) {
    if (material == MATTE) return normal + draw_in_ball(state);
    float cosine = -dot(direction, normal);
    Vec reflected = direction + normal * (2.0f * cosine);
    if (material == MIRROR) return reflected;
    float ratio = cosine > 0.0f ? 1.0f / 1.5f : 1.5f;
    float square = 1.0f - ratio * ratio * (1.0f - cosine * cosine);
    float grazing = 1.0f - fabsf(cosine);
    float reflectance = 0.04f + 0.96f * (grazing * grazing) * (grazing * grazing) * grazing;  // Schlick's formula
    if (square < 0.0f || draw(state) < reflectance) return reflected;
    return direction * ratio + normal * (ratio * cosine - copysignf(sqrtf(square), cosine));
}

__device__ Vec trace(const Node *nodes, const Sphere *spheres, Vec origin, Vec direction, unsigned &state) {
    Vec light = {0.0f, 0.0f, 0.0f}, filter = {1.0f, 1.0f, 1.0f};
    bool sun_counted = false;
#pragma unroll 1
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        direction = unit(direction);
        float distance = direction.y < 0.0f ? fminf(-origin.y / direction.y, FAR) : FAR;
        int hit = nearest(nodes, spheres, origin, direction, distance);
        if (distance == FAR) {
            float glare = !sun_counted && dot(direction, SUN) > 0.99f ? 8.0f : 0.0f;
            return light + filter * (sky(direction) + SUNLIGHT * glare);
        }
        origin = origin + direction * distance;
        Vec normal = {0.0f, 1.0f, 0.0f};
        Material material = MATTE;
        if (hit >= 0) {
            Sphere sphere = spheres[hit];
            normal = (origin - sphere.centre) * (1.0f / sphere.radius);
            material = sphere.material;
            filter = filter * sphere.colour;
        } else {
            filter = filter * (((int)floorf(origin.x) + (int)floorf(origin.z)) & 1 ? 0.6f : 0.36f);
        }
        if (material == MATTE) {
            light = light + filter * SUNLIGHT * sunshine(nodes, spheres, origin, normal, state);
            sun_counted = true;
        }
        direction = scatter(material, direction, normal, state);
    }
    return light;
}

__device__ unsigned char display(float light) { return 255.0f * sqrtf(fminf(light, 1.0f)); }

extern "C" __global__ void path_tracer(int width, int height, int samples, Camera camera, const Node *nodes,
                                       const Sphere *spheres, uchar4 *pixels) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    unsigned state = (y * width + x) * 2654435761u;
    Vec light = {0.0f, 0.0f, 0.0f};
#pragma unroll 1
    for (int sample = 0; sample < samples; sample++) {
        float across = x + draw(state), down = y + draw(state);
        Vec direction = camera.corner + camera.right * across + camera.down * down;
        light = light + trace(nodes, spheres, camera.eye, direction, state);
    }
    light = light * (1.0f / samples);
    pixels[y * width + x] = make_uchar4(display(light.x), display(light.y), display(light.z), 255);
}
